from ego_forecast_ros.cli.main import main

raise SystemExit(main())
