"""Three generated days in which one host overheats, with its incident and rules."""

from tests.support.data import incident, rule, rule_file, samples

LENGTH = 3 * 1440
HOT = [90 if 2000 <= n < 2040 else 40 + n % 7 / 10 for n in range(LENGTH)]
SERIES = {
    'up{instance="nas:9100"}': samples([1] * LENGTH),
    'temp{instance="nas:9100"}': samples(HOT),
    'temp{instance="pi:9100"}': samples([40] * LENGTH),
    **{f'fan{{instance="{host}:9100"}}': samples(HOT) for host in ("nas", "pi", "pve", "vps")},
}
FIRE = incident(2000, 2040, id="fire", title="Fire", labels={"host": "nas"}, rules=["Hot"])
RULES = rule_file(rule("temp > 80", "Hot", "5m"), rule("avg_over_time(temp[6h]) > 99", "Warm"))
