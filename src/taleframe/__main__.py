from taleframe.cli import main

raise SystemExit(main())
