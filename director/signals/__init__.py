"""How signals reach wait conditions: signed URLs, the endpoint behind them, and the bodies it takes."""
