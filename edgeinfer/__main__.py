from edgeinfer._cli import main

main()
