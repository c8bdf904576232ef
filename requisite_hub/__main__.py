from requisite_hub.cli import main

main()
