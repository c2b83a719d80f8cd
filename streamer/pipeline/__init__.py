"""Events in; forecasts, advice and training requests out. It owns no socket, file or clock."""
