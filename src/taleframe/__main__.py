from taleframe.cli import run

raise SystemExit(run())
