from certune._cli import main

main()
