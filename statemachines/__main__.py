from statemachines.cli.main import main

main()
