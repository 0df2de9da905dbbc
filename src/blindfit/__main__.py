from blindfit.cli import main

main()
