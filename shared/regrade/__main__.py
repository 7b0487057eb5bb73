from regrade.cli.main import main

raise SystemExit(main())
