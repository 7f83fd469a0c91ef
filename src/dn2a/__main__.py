from dn2a.cli import main

main()
