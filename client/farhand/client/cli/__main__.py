from farhand.client.cli.main import main

main()
