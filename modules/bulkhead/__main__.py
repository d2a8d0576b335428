from bulkhead.cli.app import main

main()
