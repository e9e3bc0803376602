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
# A regular expression, because Grafana escapes the value of a variable that allows several.
CHOSEN = 'rule=~"$rule", window="$window"'


def per_rule(name, more="", by="rule"):
    """`max` folds replicas, which export the same values."""
    return f"max by ({by}) (alertscore_{name}{{{CHOSEN}{more}}})"


def query(expr, ref="A", legend="", instant=False):
    built = prometheus.Dataquery().expr(expr).ref_id(ref).legend_format(legend).datasource(SOURCE)
    return built.instant() if instant else built.range()


def panel(builder, title, width, height):
    return builder.title(title).datasource(SOURCE).span(width).height(height).no_value("–")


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
    names = {"rule": "Rule", **{f"Value #{ref}": name for ref, name in refs.items()}}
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
                    "excludeByName": {"Time": True},
                    "indexByName": order,
                    "renameByName": names,
                },
            )
        )
        .sort_by([common.TableSortByFieldState().display_name(first).desc(True)])
        .decimals(2)
        .override_by_regexp(
            "^(TP|FP|FN|Only false|At night|Firing|Resolved)$",
            [model.DynamicConfigValue("decimals", 0)],
        )
        .override_by_name("Rule", [model.DynamicConfigValue("links", links)])
    )


def findings(title, expr, width):
    options = {
        "excludeByName": {"Time": True, "Value": True},
        "indexByName": {"rule": 0, "kind": 1},
    }
    options["renameByName"] = {"rule": "Rule", "kind": "Finding"}
    return (
        panel(table.Panel(), title, width, 8)
        .with_target(query(expr, instant=True).format("table"))
        .with_transformation(model.DataTransformerConfig("organize", options=options))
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

    rules = variable("rule", "rule").multi(True)
    if several:
        rules.include_all(True).all_value(".*").current(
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
                "Incident under way", "max(max_over_time(alertscore_open_incidents[$__interval]))"
            )
        )
        .link(link("Review alerts", "/review"))
        .link(link("Incidents", "/incidents"))
    )


def overview():
    built = base("alertscore-overview", "Alert rules: overview", several=True)
    window = 'window="$window"'
    built.with_panel(
        number("False pages", f"sum({per_rule('false_pages')})", decimals=0, colour="orange")
    )
    built.with_panel(
        number(
            "Incidents nothing caught",
            f'max(alertscore_incidents{{{window}, outcome="uncaught"}})',
            decimals=0,
            colour="red",
        )
    )
    built.with_panel(number("Coverage", f"max(alertscore_coverage_ratio{{{window}}})"))
    for title, name in FIGURES.items():
        built.with_panel(
            number(
                f"{title}, all rules",
                f'max(alertscore_average_{name}_ratio{{{window}, average="micro"}})',
            )
        )
    cells = {
        cell.upper(): per_rule("confusion_events", f', cell="{cell}"')
        for cell in ("tp", "fp", "fn")
    }
    pages = per_rule("false_pages")
    columns = {
        "False pages + misses": f"{pages} + {cells['FN']} or {pages}",
        "False pages": pages,
        **cells,
    }
    built.with_panel(
        ranked(
            "Which rule to fix first",
            columns | {title: per_rule(f"{name}_ratio") for title, name in FIGURES.items()},
            "False pages + misses",
            10,
        )
    )
    faults = per_rule("finding", f', kind=~"{"|".join(FAULTS)}"', "rule, kind")
    built.with_panel(findings("What is wrong with each rule", faults, 12))
    assumed = f"sum({per_rule('assumed_misses')})"
    built.with_panel(number("Assumed misses", assumed, 6, decimals=0, colour="red").height(8))
    suggested = "max(alertscore_suggested_incidents)"
    built.with_panel(number("Outages to confirm", suggested, 6, decimals=0).height(8))
    sent = {
        title: per_rule("notifications", f', kind="{kind}"') for title, kind in MESSAGES.items()
    }
    built.with_panel(ranked("Messages, if Alertmanager's routes are known", sent, "Only false", 8))
    for title, kind in MESSAGES.items():
        own = f'alertscore_receiver_notifications{{{window}, kind="{kind}"}}'
        built.with_panel(
            number(f"Messages: {title.lower()}", f"sum(max by (receiver) ({own}))", 5, decimals=0)
        )
    untold = f"max(alertscore_untold_incidents{{{window}}})"
    built.with_panel(number("Caught, but nobody told", untold, decimals=0, colour="red"))
    holes = "max by (failure) (alertscore_holes)"
    title = "Simulated failures that nobody would be told of"
    built.with_panel(graph(title, {"{{failure}}": holes}, 24))
    for title, name in FIGURES.items():
        built.with_panel(graph(title, {"{{rule}}": per_rule(f"{name}_ratio")}, ratio=True))
    built.with_panel(graph("False pages", {"{{rule}}": pages}, 12))
    built.with_panel(
        graph(
            "Median detection time",
            {"{{rule}}": per_rule("detection_seconds", ', statistic="median"')},
            12,
            "s",
        )
    )
    compared = {}
    for title, name in {
        "F1": "f1_ratio",
        "recall": "recall_ratio",
        "false pages": "false_pages",
    }.items():
        compared[f"Live {title}"] = f"{per_rule(name)} and {per_rule('shadow_false_pages')}"
        compared[f"Shadow {title}"] = per_rule(f"shadow_{name}")
    return built.with_panel(ranked("Shadow rules beside live ones", compared, "Shadow F1", 7))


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

    def cell(title, name, which, colour):
        unit = "s" if name == "seconds" else "none"
        return number(title, per_rule(f"confusion_{name}", f', cell="{which}"'), 6, unit, 0, colour)

    # Two matrices side by side: events on the left, time on the right.
    for each in (
        cell("Caught (TP)", "events", "tp", "green"),
        cell("False alarms (FP)", "events", "fp", "orange"),
        cell("Rightly firing", "seconds", "tp", "green"),
        cell("Firing for nothing", "seconds", "fp", "orange"),
        cell("Missed (FN)", "events", "fn", "red"),
        number("False pages", per_rule("false_pages"), 6, decimals=1, colour="orange"),
        cell("Wrongly silent", "seconds", "fn", "red"),
        cell("Rightly silent", "seconds", "tn", "text"),
    ):
        built.with_panel(each)
    for title, kind in MESSAGES.items():
        sent = per_rule("notifications", f', kind="{kind}"')
        built.with_panel(number(f"Messages: {title.lower()}", sent, 6, decimals=0))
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
    return built.with_panel(
        graph("Alerts by outcome", {"{{outcome}}": per_rule("alerts", by="outcome")})
    )


def files():
    encoder = JSONEncoder(sort_keys=True, indent=1)
    built = {"overview": overview(), "rule": one_rule()}
    return {
        f"deploy/grafana/dashboards/{name}.json": encoder.encode(each.build()) + "\n"
        for name, each in built.items()
    }
