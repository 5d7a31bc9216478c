from ego_forecast_ros.cli import main

raise SystemExit(main())
