"""What a sync needs on each host: listing the source, and judging the destination."""
