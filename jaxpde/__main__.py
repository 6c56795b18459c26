from jaxpde.cli.main import main

main()
