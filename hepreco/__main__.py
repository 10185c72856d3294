from hepreco.cli import main

main()
