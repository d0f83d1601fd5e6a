from sem_cli import main

raise SystemExit(main())
