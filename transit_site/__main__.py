from transit_site.cli import main

main()
