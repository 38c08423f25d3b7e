from mcpwatch.cli import main

main()
