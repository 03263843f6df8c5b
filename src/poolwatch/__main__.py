from poolwatch.console.cli import main

main()
