"""The dashboard's source, in Grafana's Foundation SDK. Run it to write streamer.json."""

from pathlib import Path
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

DATA_SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
INSTANCE_LABELS = 'instance=~"$instance"'
GROUP_LABELS = f'{INSTANCE_LABELS}, group=~"$group"'
LEAD_LABELS = f'{GROUP_LABELS}, lead="$lead"'
ASSET_LABELS = f'{GROUP_LABELS}, asset="$asset"'


def create_variable(
    name: str, series: str, label: str | None = None, multi_value: bool = False
) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(name)
        .datasource(DATA_SOURCE)
        .query(f"label_values({series}, {label or name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.NUMERICAL_ASC if name == "lead" else models.VariableSort.ALPHABETICAL_ASC)
    )
    all_option = models.VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).current(all_option) if multi_value else variable


def configure_panel[Panel: (stat.Panel, timeseries.Panel)](
    panel: Panel, title: str, description: str, unit: str, queries: dict[str, str], instant: bool = False
) -> Panel:
    """`queries` maps each legend to its expression."""
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).description(description).unit(unit).datasource(DATA_SOURCE)


def create_stat_panel(title: str, description: str, expression: str, nonzero_color: str) -> stat.Panel:
    steps = [models.Threshold(color="text"), models.Threshold(value=1, color=nonzero_color)]
    return (
        configure_panel(stat.Panel(), title, description, "none", {title: expression}, instant=True)
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .span(4)
        .height(3)
    )


def create_chart(title: str, description: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    return (
        configure_panel(timeseries.Panel(), title, description, unit, queries)
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.NONE))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .show_points(options.VisibilityMode.NEVER)
        .span(8)
        .height(8)
    )


def repeat_per_signal(panel: timeseries.Panel, variable_name: str) -> timeseries.Panel:
    """Repeat `panel` for each signal, because signals have different units."""
    return panel.repeat(variable_name).repeat_direction("h").span(24)


def build_overrides(values: dict[str, object]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(id_val=key, value=value) for key, value in values.items()]


def build_fixed_color(name: str) -> dict[str, object]:
    return {"color": {"mode": "fixed", "fixedColor": name}}


def build_rate_query(counter: str, by: str = "group", labels: str = GROUP_LABELS) -> str:
    return f"sum by ({by}) (rate(streamer_{counter}{{{labels}}}[$__rate_interval]))"


def build_daily_increase_query(counter: str, by: str = "group") -> str:
    return f"sum by ({by}) (increase(streamer_{counter}_total{{{GROUP_LABELS}}}[1d]))"


def build_percentile_queries(histogram: str) -> dict[str, str]:
    buckets = build_rate_query(f"{histogram}_bucket", "group, le")
    return {f"{{{{group}}}} p{n}": f"histogram_quantile({n / 100}, {buckets})" for n in (50, 99)}


def build_controller_queries(counter_template: str, divisor: str) -> dict[str, str]:
    """Return a query per controller. `counter_template` has a {} placeholder for the controller's name."""
    return {
        f"{{{{group}}}} {controller}": f"{build_daily_increase_query(counter_template.format(controller))} / {divisor}"
        for controller in ("advised", "conventional")
    }


def create_health_panels() -> list[stat.Panel | timeseries.Panel]:
    def build_stream_count_query(state: str) -> str:
        return f'sum(streamer_streams{{{GROUP_LABELS}, state="{state}"}})'

    return [
        create_stat_panel(
            "Hosts down", "Targets of the job streamer that fail scrapes.", 'sum(1 - up{job="streamer"})', "red"
        ),
        create_stat_panel(
            "Broker disconnected",
            "Not connected or not subscribed.",
            f"sum(1 - streamer_mqtt_subscribed{{{INSTANCE_LABELS}}})",
            "red",
        ),
        create_stat_panel(
            "Stores failing",
            "Hosts that cannot write to disk.",
            f"sum(1 - streamer_store_writable{{{INSTANCE_LABELS}}})",
            "red",
        ),
        create_stat_panel("Streams ok", "Recent readings pass validation.", build_stream_count_query("ok"), "green"),
        create_stat_panel(
            "Streams suspect",
            "Recent readings are flagged, so there is no advice.",
            build_stream_count_query("suspect"),
            "orange",
        ),
        create_stat_panel(
            "Streams stale", "No reading for over three steps.", build_stream_count_query("stale"), "red"
        ),
        create_chart(
            "Readings",
            "Accepted into a slot (an averaging interval).",
            "ops",
            {"{{group}}": build_rate_query("readings_total")},
        ),
        create_chart(
            "Rejected messages and readings",
            "Messages that could not be decoded, and readings that failed validation.",
            "ops",
            {
                "message: {{reason}}": build_rate_query("bad_messages_total", "reason"),
                "reading: {{reason}}": build_rate_query("rejected_readings_total", "reason"),
            },
        ),
        create_chart(
            "Data age",
            "Normally between zero and one step.",
            "s",
            {"{{group}}": f"max by (group) (streamer_data_age_seconds{{{GROUP_LABELS}}})"},
        ),
    ]


def create_condition_panels() -> list[stat.Panel | timeseries.Panel]:
    def build_flag_query(flags: str) -> str:
        return f'sum(streamer_flagged_streams{{{GROUP_LABELS}, flag=~"{flags}"}})'

    conditions = (
        (
            "Reloads rejected",
            "Hosts that run an older config.",
            f"sum(1 - streamer_config_reload_successful{{{INSTANCE_LABELS}}})",
        ),
        (
            "Brokers limited",
            "A broker's limit weakens a delivery guarantee.",
            f"sum(streamer_mqtt_limited{{{INSTANCE_LABELS}}})",
        ),
        (
            "Sensors changed",
            "Streams that are shifted, or over their rated power.",
            build_flag_query("shifted|over_rated"),
        ),
        ("Weather missing", "Streams whose horizon no weather run covers.", build_flag_query("no_weather")),
        ("Totals partial", "Site totals that lack a member.", build_flag_query("partial")),
        (
            "Advice conflicts",
            "Assets that another instance also advises.",
            f"sum(streamer_advice_conflicts{{{GROUP_LABELS}}})",
        ),
    )
    return [create_stat_panel(*condition, nonzero_color="orange") for condition in conditions]


def create_forecast_panels() -> list[timeseries.Panel]:
    labels = f'{ASSET_LABELS}, signal=~"$asset_signal"'
    panel = create_chart(
        "$asset: $asset_signal",
        "Actuals and the forecasts issued about one horizon earlier. Directions are points, as they wrap at 360.",
        "none",
        {
            "{{signal}} actual ({{group}})": f"streamer_stream_actual{{{labels}}}",
            "{{signal}} {{line}} ({{group}})": f"streamer_stream_forecast{{{labels}}}",
        },
    )
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [4, 4]}}
    dots = {"custom.drawStyle": "points", "custom.showPoints": "always", "custom.pointSize": 3, "min": 0, "max": 360}
    panel.override_by_regexp("/.* actual .*/", build_overrides(build_fixed_color("text")))
    panel.override_by_regexp("/.* value .*/", build_overrides(build_fixed_color("blue") | {"custom.lineWidth": 2}))
    panel.override_by_regexp("/.* p[19]0 .*/", build_overrides(build_fixed_color("super-light-blue") | dashed))
    panel.override_by_regexp("/wind_direction .*/", build_overrides(dots))
    ramps = create_chart(
        "Ramp probability",
        "The highest within the horizon, for the ten assets and directions where it is highest.",
        "percentunit",
        {"{{asset}} {{direction}} ({{group}})": f"topk(10, streamer_ramp_probability{{{GROUP_LABELS}}})"},
    )
    return [repeat_per_signal(panel, "asset_signal"), ramps.min(0).max(1).span(24)]


def create_accuracy_panels() -> list[timeseries.Panel]:
    def build_mean_queries(gauge: str) -> dict[str, str]:
        return {"{{group}} {{signal}}": f"avg by (group, signal) (streamer_{gauge}{{{LEAD_LABELS}}})"}

    mae = {"{{group}} {{expert}}": f'avg by (group, expert) (streamer_mae{{{LEAD_LABELS}, signal=~"$signal"}})'}
    skill = create_chart(
        "Skill at lead $lead",
        "Positive when the ensemble beats persistence, or the astronomical tide.",
        "percentunit",
        build_mean_queries("skill"),
    )
    coverage = create_chart(
        "Prediction interval coverage at lead $lead",
        "The nominal coverage is 80 %.",
        "percentunit",
        build_mean_queries("band_coverage"),
    )
    return [
        skill.axis_soft_min(0).span(12),
        coverage.min(0).max(1).span(12),
        repeat_per_signal(
            create_chart("MAE of $signal at lead $lead", "In the signal's unit.", "none", mae).min(0), "signal"
        ),
    ]


def create_training_panels() -> list[timeseries.Panel]:
    def build_share_queries(gauge: str, label: str) -> dict[str, str]:
        return {
            f"{{{{group}}}} {label} {{{{{label}}}}}": f"avg by (group, {label}) (streamer_{gauge}{{{GROUP_LABELS}}})"
        }

    legend = "{{group}} on {{instance}}"
    return [
        create_chart(
            "Regimes",
            "The share of a group's streams in each regime. Each host learns its own regimes.",
            "percentunit",
            {f"{legend}: {{{{regime}}}}": f"streamer_regime_share{{{GROUP_LABELS}}}"},
        ).span(12),
        create_chart(
            "Expert weights",
            "Each expert's weight in the ensemble.",
            "percentunit",
            build_share_queries("expert_weight", "expert"),
        ).span(12),
        create_chart(
            "Model version", "0 is the shipped network.", "none", {legend: f"streamer_model_version{{{GROUP_LABELS}}}"}
        ).decimals(0),
        create_chart(
            "Fine-tunes and drift in the last day",
            "A rejected fine-tune is normal: it did not beat the active network.",
            "none",
            {
                "{{outcome}}": build_daily_increase_query("training_runs", "outcome"),
                "drift alarms": build_daily_increase_query("drifts", ""),
            },
        ).decimals(0),
        create_chart(
            "Training active", "1 during a fine-tune.", "none", {legend: f"streamer_training_active{{{GROUP_LABELS}}}"}
        ).max(1),
    ]


def create_advice_panels() -> list[timeseries.Panel]:
    aligned = build_daily_increase_query("yaw_aligned_full_load_seconds")
    return [
        create_chart(
            "Advice in the last day",
            "By action.",
            "none",
            {"{{group}} {{action}}": build_daily_increase_query("advice", "group, action")},
        )
        .decimals(0)
        .span(12),
        create_chart(
            "Assets without full advice",
            "Withdrawn advice by cause, advice without a faulty sensor, and advice that a controller ignores.",
            "none",
            {
                "withdrawn: {{cause}}": f"sum by (cause) (streamer_advice_withdrawn{{{GROUP_LABELS}}})",
                "sensor fallback": f"sum(streamer_advice_fallback{{{GROUP_LABELS}}})",
                "ignored": f"sum(streamer_advice_ignored{{{GROUP_LABELS}}})",
            },
        )
        .decimals(0)
        .span(12),
        create_chart(
            "Yaw: moves in the last day",
            "Advised moves that the nacelle made and ignored, and those of a simulated deadband controller.",
            "none",
            {
                f"{{{{group}}}} {outcome}": build_daily_increase_query(f"yaw_{outcome}_moves")
                for outcome in ("advised", "followed", "ignored", "conventional")
            },
        )
        .decimals(0)
        .span(12),
        create_chart(
            "Tidal energy in the last day",
            "Simulated by the plant model: the advice, compared with the best fixed start and stop heads.",
            "watth",
            build_controller_queries("sluice_{}_energy_joules", "3600"),
        ).span(12),
        create_chart(
            "Yaw: energy capture in the last day",
            "Relative to perfect alignment: the advice, compared with a simulated deadband controller.",
            "percentunit",
            build_controller_queries("yaw_{}_full_load_seconds", aligned),
        ).span(12),
        create_chart(
            "Yaw: travel in the last day",
            "Summed over the turbines, as a measure of wear.",
            "degree",
            build_controller_queries("yaw_{}_travel_degrees", "1"),
        ).span(12),
    ]


def create_resource_panels() -> list[timeseries.Panel]:
    cpu = f"rate(streamer_process_cpu_seconds_total{{{INSTANCE_LABELS}}}[$__rate_interval])"
    sizes = {
        "memory {{instance}}": f"streamer_process_resident_memory_bytes{{{INSTANCE_LABELS}}}",
        "store {{instance}}": f"streamer_store_size_bytes{{{INSTANCE_LABELS}}}",
    }
    latency = create_chart(
        "Latency", "From reading a message to sending its forecast.", "s", build_percentile_queries("latency_seconds")
    )
    return [
        latency.show_points(options.VisibilityMode.ALWAYS).point_size(3),  # a group with a long step has sparse values
        create_chart("CPU", "Fraction of one core, excluding the trainer.", "percentunit", {"{{instance}}": cpu}),
        create_chart("Memory and disk", "Resident memory, excluding the trainer, and store size.", "bytes", sizes).min(
            0
        ),
    ]


def build_dashboard_json() -> str:
    builder = (
        dashboard.Dashboard("Streamer")
        .uid("streamer")
        .tags(["streamer"])
        .timezone("utc")
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(create_variable("instance", "streamer_build_info", multi_value=True))
        .with_variable(create_variable("group", f"streamer_step_seconds{{{INSTANCE_LABELS}}}", multi_value=True))
        .with_variable(create_variable("asset", f"streamer_stream_actual{{{GROUP_LABELS}}}"))
        .with_variable(create_variable("lead", f"streamer_mae{{{GROUP_LABELS}}}"))
    )
    for name, series in (
        ("signal", f"streamer_mae{{{LEAD_LABELS}}}"),
        ("asset_signal", f"streamer_stream_actual{{{ASSET_LABELS}}}"),
    ):
        builder.with_variable(
            create_variable(name, series, "signal", multi_value=True).hide(models.VariableHide.HIDE_VARIABLE)
        )
    rows = {
        "Fleet health": create_health_panels(),
        "Conditions to act on": create_condition_panels(),
        "Forecast against actual": create_forecast_panels(),
        "Error, skill and coverage": create_accuracy_panels(),
        "Regimes and training": create_training_panels(),
        "Advice": create_advice_panels(),
        "Latency and resources": create_resource_panels(),
    }
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title))
        for panel in panels:
            builder.with_panel(panel)
    model = builder.build()
    for panel_id, panel in enumerate(model.panels, 1):
        panel.id_val = panel_id
    return JSONEncoder(sort_keys=True, indent=1).encode(model) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("streamer.json").write_text(build_dashboard_json())
