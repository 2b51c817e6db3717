// A pi extension that times each tool call from inside, so the model's turn is left out.
export default function timer(pi) {
  let start;
  pi.on("tool_call", () => {
    start = performance.now();
  });
  pi.on("tool_result", ({ details }) => ({
    details: { ...details, seconds: (performance.now() - start) / 1000 },
  }));
}
