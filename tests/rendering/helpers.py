from streamer.rendering import charts


def capture_chart_axes(monkeypatch):
    """Return a list that receives the axes of each chart drawn, in place of encoding an image."""
    captured_axes = []
    monkeypatch.setattr(charts, "to_data_url", lambda axes: captured_axes.append(axes) or "")
    return captured_axes
