from serried.cli import main

raise SystemExit(main())
