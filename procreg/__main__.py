from procreg.cli.main import main

main()
