"""The Grafana dashboards, built with Grafana's own SDK."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as model

from alertscore.core.scoring.findings import FAULTS

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
FIGURES = {"Precision": "precision", "Recall": "recall", "F1": "f1"}
MESSAGES = {
    "Only false": "only_false",
    "At night": "at_night",
    "Firing": "firing",
    "Resolved": "resolved",
}
NEEDS_ROUTES = "Messages: these need --alertmanager"
CHOSEN = 'rule=~"$rule", window="$window"'  # the overview's variable allows several rules


def per_rule(name, more="", by="rule"):
    """`max` folds replicas, which export the same values."""
    return f"max by ({by}) (alertscore_{name}{{{CHOSEN}{more}}})"


def query(expr, ref="A", legend="", instant=False):
    built = prometheus.Dataquery().expr(expr).ref_id(ref).legend_format(legend).datasource(SOURCE)
    return built.instant() if instant else built.range()


def panel(builder, title, width, height):
    return builder.title(title).datasource(SOURCE).span(width).height(height).no_value("–")


def folded(title, *panels):
    """A row that is closed at first. Its title says what its panels need."""
    row = dashboard.Row(title).collapsed(True)
    for each in panels:
        row.with_panel(each)
    return row


def matrix(title, name, width, unit="none"):
    """A confusion matrix, with what the rules said in rows and what was true in columns."""
    places = {
        "tp": ("Alert", "Incident"),
        "fp": ("Alert", "No incident"),
        "fn": ("No alert", "Incident"),
        "tn": ("No alert", "No incident"),
    }
    cells = []
    for cell, (said, truth) in places.items():
        total = "sum(" + per_rule(name, f', cell="{cell}"') + ")"
        row = f'label_replace({total}, "said", "{said}", "", "")'
        cells.append(f'label_replace({row}, "truth", "{truth}", "", "")')
    grouping = {"rowField": "said", "columnField": "truth", "valueField": "Value"}
    first = "said\\truth"  # what Grafana calls the column of the rows' names
    layout = {
        "renameByName": {first: " "},
        "indexByName": {first: 0, "Incident": 1, "No incident": 2},
    }
    return (
        panel(table.Panel(), title, width, 5)
        .description("A dash is not known. Counts need recorded incidents, or verdicts on alerts.")
        .with_target(query(" or ".join(cells), instant=True).format("table"))
        .with_transformation(
            model.DataTransformerConfig(
                "groupingToMatrix", options=grouping | {"emptyValue": "null"}
            )
        )
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(" ")])
        .unit(unit)
        .decimals(0)
    )


def number(title, expr, width=4, unit="none", decimals=2, colour="text", legend=""):
    # Instant, or a figure that has become undefined would go on showing its last value.
    built = panel(stat.Panel(), title, width, 4).with_target(
        query(expr, legend=legend, instant=True)
    )
    fixed = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)
    built.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return (
        built.unit(unit)
        .decimals(decimals)
        .color_scheme(fixed)
        .graph_mode(kinds.BigValueGraphMode.NONE)
    )


def graph(title, queries, width=8, unit="none", ratio=False):
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    built = panel(timeseries.Panel(), title, width, 8).unit(unit).legend(legend).line_width(2)
    for ref, (name, expr) in zip("ABCDEF", queries.items(), strict=False):
        built.with_target(query(expr, ref, name))
    return built.min(0).max(1) if ratio else built


def ranked(title, columns, first, height):
    built = panel(table.Panel(), title, 24, height)
    refs = dict(zip("ABCDEFGHIJKL", columns, strict=False))
    for ref, name in refs.items():
        built.with_target(query(columns[name], ref, instant=True).format("table"))
    names = {"rule": "Rule", "kind": "Finding"}
    names |= {f"Value #{ref}": name for ref, name in refs.items() if name != "Finding"}
    # A finding is in its series' label, and the value is always 1.
    hidden = ["Time", *(f"Value #{ref}" for ref, name in refs.items() if name == "Finding")]
    order = {field: place for place, field in enumerate(names)}
    rule = "${__value.text:percentencode}"
    carried = "${window:queryparam}&${datasource:queryparam}&${alertscore:queryparam}"
    links = [
        {
            "title": "Dashboard",
            "url": f"/d/alertscore-rule?var-rule={rule}&{carried}",
        },
        {
            "title": "Review its alerts",
            "url": f"${{alertscore:raw}}/review?rule={rule}",
            "targetBlank": True,
        },
    ]
    return (
        built.with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(
            model.DataTransformerConfig(
                "organize",
                options={
                    "excludeByName": dict.fromkeys(hidden, True),
                    "indexByName": order,
                    "renameByName": names,
                },
            )
        )
        .sort_by([common.TableSortByFieldState().display_name(name).desc(True) for name in first])
        .decimals(2)
        .override_by_regexp(
            "^(Alerts|TP|FP|FN|False pages.*|Only false|At night|Firing|Resolved)$",
            [model.DynamicConfigValue("decimals", 0)],
        )
        .override_by_name("Rule", [model.DynamicConfigValue("links", links)])
    )


def base(uid, title, several):
    def variable(name, label):
        values = dashboard.QueryVariable(name).label(name.capitalize()).datasource(SOURCE)
        return (
            values.query(f"label_values(alertscore_finding, {label})")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(model.VariableSort.NUMERICAL_ASC)
        )

    def link(name, path):
        return (
            dashboard.DashboardLink(name)
            .type(model.DashboardLinkType.LINK)
            .url("${alertscore:raw}" + path)
            .target_blank(True)
        )

    def annotation(name, expr):
        return (
            dashboard.AnnotationQuery()
            .name(name)
            .datasource(SOURCE)
            .enable(True)
            .icon_color("red")
            .expr(expr)
            .title_format(name)
        )

    rules = variable("rule", "rule")
    if several:
        rules.multi(True).include_all(True).all_value(".*").current(
            model.VariableOption(text="All", value="$__all")
        )
    address = "http://localhost:9877"
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["alertscore"])
        .time("now-30d", "now")
        .refresh("5m")
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(rules)
        .with_variable(
            variable("window", "window").current(model.VariableOption(text="30d", value="30d"))
        )
        .with_variable(
            dashboard.TextBoxVariable("alertscore")
            .label("alertscore's address")
            .default_value(address)
            .current(model.VariableOption(text=address, value=address))
        )
        .annotation(
            annotation(
                "Incident began", "max(alertscore_last_incident_timestamp_seconds) * 1000"
            ).use_value_for_time(True)
        )
        .annotation(
            annotation(
                "Incident under way",
                # One step alone may be shorter than a scrape, and would then show stripes.
                "max(max_over_time(alertscore_open_incidents[$__interval]) "
                "or alertscore_open_incidents)",
            )
        )
        .link(link("Review alerts", "/review"))
        .link(link("Incidents", "/incidents"))
    )


def overview():
    built = base("alertscore-overview", "Alert rules: overview", several=True)
    window = 'window="$window"'
    alerts = f"sum by (rule) ({per_rule('alerts', by='rule, outcome')})"
    pages = per_rule("false_pages")
    cells = {
        cell.upper(): per_rule("confusion_events", f', cell="{cell}"')
        for cell in ("tp", "fp", "fn")
    }
    faults = per_rule("finding", f', kind=~"{"|".join(FAULTS)}"')
    uncaught = (
        f'max(alertscore_incidents{{{window}, outcome="uncaught"}}) '
        f"and max(alertscore_coverage_ratio{{{window}}})"
    )
    columns = {
        "Finding": per_rule("finding", ', kind!="quiet"', "rule, kind"),
        "False pages + misses": f"{pages} + {cells['FN']} or {pages} or {cells['FN']} > 0",
        "Alerts": alerts,
        **cells,
        **{title: per_rule(f"{name}_ratio") for title, name in FIGURES.items()},
    }
    averages = {
        title: f'max(alertscore_average_{name}_ratio{{{window}, average="micro"}})'
        for title, name in FIGURES.items()
    }
    to_fix = f"count({faults}) or 0 * count({per_rule('finding')})"
    for each in (
        number("Alerts", f"sum({alerts})", decimals=0).height(5),
        number("Rules to fix", to_fix, decimals=0, colour="orange").height(5),
        number("Outages to confirm", "max(alertscore_suggested_incidents)", decimals=0).height(5),
        number("Incidents nothing caught", uncaught, decimals=0, colour="red")
        .height(5)
        .no_value("needs incidents"),
        matrix("Confusion matrix, all rules", "confusion_events", 8),
        ranked("Which rule to fix first", columns, ["False pages + misses", "Alerts"], 11),
        graph("Is it getting quieter? Alerts in the window", {"{{rule}}": alerts}, 12),
        graph("Is it getting better? Scores of all rules", averages, 12, ratio=True).no_value(
            "needs incidents, or verdicts on alerts"
        ),
    ):
        built.with_panel(each)

    detection = per_rule("detection_seconds", ', statistic="median"')
    built.with_row(
        folded(
            "Each rule's scores over time: these need recorded incidents",
            *(
                graph(title, {"{{rule}}": per_rule(f"{name}_ratio")}, ratio=True)
                for title, name in FIGURES.items()
            ),
            graph("False pages", {"{{rule}}": pages}),
            graph("Median detection time", {"{{rule}}": detection}, unit="s"),
            graph(
                "Coverage", {"caught": f"max(alertscore_coverage_ratio{{{window}}})"}, ratio=True
            ),
        )
    )
    sent = {
        title: per_rule("notifications", f', kind="{kind}"') for title, kind in MESSAGES.items()
    }
    received = {
        title: f'alertscore_receiver_notifications{{{window}, kind="{kind}"}}'
        for title, kind in MESSAGES.items()
    }
    untold = f"max(alertscore_untold_incidents{{{window}}})"
    built.with_row(
        folded(
            NEEDS_ROUTES,
            *(
                number(title, f"sum(max by (receiver) ({own}))", 5, decimals=0)
                for title, own in received.items()
            ),
            number("Caught, but nobody notified", untold, decimals=0, colour="red"),
            ranked("Messages of each rule", sent, ["Only false"], 8),
        )
    )
    holes = {"{{failure}}": "max by (failure) (alertscore_holes)"}
    built.with_row(
        folded(
            "Drills: these need --prometheus, and the program prometheus beside alertscore",
            graph("Simulated failures that nobody would be notified of", holes, 24),
        )
    )
    compared = {}
    for title, name in {
        "F1": "f1_ratio",
        "recall": "recall_ratio",
        "false pages": "false_pages",
    }.items():
        compared[f"Live {title}"] = f"{per_rule(name)} and {per_rule('shadow_observed_seconds')}"
        compared[f"Shadow {title}"] = per_rule(f"shadow_{name}")
    return built.with_row(
        folded(
            "Shadow rules: these need `shadow` in the config",
            ranked("Shadow rules beside live ones", compared, ["Shadow F1"], 7),
        )
    )


def one_rule():
    built = base("alertscore-rule", "Alert rules: one rule", several=False)
    finding = number("Finding", per_rule("finding", by="kind"), 12, legend="{{kind}}")
    built.with_panel(finding.text_mode(kinds.BigValueTextMode.NAME))
    built.with_panel(number("Assumed misses", per_rule("assumed_misses"), 12, decimals=0))
    for title, name in FIGURES.items():
        built.with_panel(number(title, per_rule(f"{name}_ratio")))
    for title in ("Precision", "Recall"):
        built.with_panel(
            number(
                f"{title}: 95% interval",
                per_rule(f"{title.lower()}_bound_ratio", by="bound"),
                6,
                legend="{{bound}}",
            )
        )

    built.with_panel(matrix("By event", "confusion_events", 12))
    built.with_panel(matrix("By time", "confusion_seconds", 12, "s"))
    scores = {
        f"{title}{kind}": per_rule(f"{prefix}{name}_ratio")
        for kind, prefix in (("", ""), (" (shadow)", "shadow_"))
        for title, name in FIGURES.items()
    }
    built.with_panel(graph("Scores", scores, 24, ratio=True))
    built.with_panel(
        graph(
            "False pages",
            {"live": per_rule("false_pages"), "shadow": per_rule("shadow_false_pages")},
        )
    )
    built.with_panel(
        graph(
            "Detection time",
            {"{{statistic}}": per_rule("detection_seconds", by="statistic")},
            unit="s",
        )
    )
    built.with_panel(graph("Alerts by outcome", {"{{outcome}}": per_rule("alerts", by="outcome")}))
    sent = (
        number(title, per_rule("notifications", f', kind="{kind}"'), 6, decimals=0)
        for title, kind in MESSAGES.items()
    )
    return built.with_row(folded(NEEDS_ROUTES, *sent))


def as_json(built):
    board = built.build()
    # The SDK's default would hide them in a menu.
    for control in (*board.links, *board.annotations.list_val):
        control.placement = None
    return JSONEncoder(sort_keys=True, indent=1).encode(board) + "\n"


def files():
    # Grafana escapes a variable's value for a regular expression only if it allows several.
    exact = as_json(one_rule()).replace("rule=~", "rule=")
    return {
        "deploy/grafana/dashboards/overview.json": as_json(overview()),
        "deploy/grafana/dashboards/rule.json": exact,
    }
