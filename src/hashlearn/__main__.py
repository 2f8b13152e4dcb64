from hashlearn.cli.main import main

main()
