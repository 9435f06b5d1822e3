from reliefkit.cli import main

main()
