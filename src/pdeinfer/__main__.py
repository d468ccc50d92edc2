from pdeinfer.cli.main import main

main()
