"""Which attacks a recording holds, when, against whom and by whom."""

from collections import defaultdict
from collections.abc import Collection

from ...schema.classes import family_of
from .attacks import TABLE, Attack
from .attacks.run import LONG_SECONDS, SHORTEST_SECONDS, Run
from .dice import Span
from .hosts import Host
from .traffic import Traffic

SHOWCASE = (
    "recon_port-scan",
    "bruteforce_dictionary-ssh",
    "web_sql-injection",
    "mitm_arp-spoofing",
    "dos_syn-flood",
    "mitm_impersonation",
    "malware_mirai-udp-flood",
    "ddos_icmp-flood",
)
LEAD_IN_SECONDS, SHOWCASE_SECONDS = 260, 40
REST_SECONDS = 25  # a device is left alone between attacks, so that each has a clear end
USUAL_PER_MINUTE, MOST_PER_MINUTE = 0.9, 10
MOST_OWN_MACHINES = 6
# Small families, and classes that few plants or devices can suffer, are drawn more often.
FAMILY_WEIGHTS = {"web": 1.4, "bruteforce": 2, "mitm": 3, "malware": 2}
BROKER_WEIGHT = 3


def _weight(class_name: str) -> float:
    if class_name.endswith(("connect-flood", "mqtt-publish-flood")):
        return BROKER_WEIGHT
    return FAMILY_WEIGHTS.get(family_of(class_name), 1)


class Campaign:
    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.plant, self.dice = traffic, traffic.plant, traffic.dice
        self.runs: list[Run] = []  # the frames of `runs[n]` carry the number n + 1
        self._booked: dict[Host, list[Span]] = defaultdict(list)

    def stage_showcase(self) -> None:
        """A quiet lead-in, and then every family in turn, with quiet in between."""
        slot = (self.traffic.span.end - LEAD_IN_SECONDS) / len(SHOWCASE)
        for number, class_name in enumerate(SHOWCASE):
            start = LEAD_IN_SECONDS + number * slot
            self.stage(class_name, Span(start, start + SHOWCASE_SECONDS), is_showcase=True)

    def stage_at_random(self, families: Collection[str], per_minute: float) -> None:
        """Deals hands of classes until there are enough runs, or no more will fit."""
        dice, whole = self.dice, self.traffic.span
        weights = {name: _weight(name) for name in TABLE if family_of(name) in families}
        usual = USUAL_PER_MINUTE * whole.seconds / 60 * dice.between(0.5, 1.5) + 2
        wanted = usual * (per_minute / USUAL_PER_MINUTE)
        while len(self.runs) < wanted:
            before = len(self.runs)
            # A hand that held every class would ignore their weights.
            hand = min(int(wanted) - before, int(usual)) + 1
            for class_name in dice.ranked(weights)[:hand]:
                any(self.stage(class_name, self._draw_span()) for _ in range(6))
            if len(self.runs) == before:
                return

    def _draw_span(self) -> Span:
        dice, whole = self.dice, self.traffic.span
        seconds = dice.scale(1.5 * SHORTEST_SECONDS, 200)
        if whole.seconds > 1.2 * LONG_SECONDS and dice.chance(0.03):
            seconds = LONG_SECONDS * dice.between(1.05, 1.2)
        latest = whole.end - (seconds if seconds > LONG_SECONDS else SHORTEST_SECONDS)
        start = dice.between(-1, 2) if dice.chance(0.06) else dice.between(0, latest)
        return Span(start, whole.end).first(seconds)

    def stage(self, class_name: str, span: Span, *, is_showcase: bool = False) -> bool:
        """Plays the attack, unless the plant lacks what it needs at that time."""
        attack, family = TABLE[class_name], family_of(class_name)
        if attack.on_the_link and not self.plant.has_macs:
            return False
        free = [host for host in self.plant.devices if self._is_free(host, span)]
        targets = self._choose_targets(attack, family, free, is_showcase)
        if not targets or (len(targets) > 2 and span.seconds >= LONG_SECONDS):
            return False  # one long sweep would outweigh all the other runs of its class
        free = [host for host in free if host not in targets and host is not targets[0].peer]
        attackers = self._choose_attackers(attack, family, targets, free, is_showcase)
        if not attackers:
            return False
        run = Run(self.traffic, class_name, span, targets, attackers, free, is_showcase)
        self.runs.append(run)
        self.traffic.attack = len(self.runs)
        attack.play(run)
        self.traffic.attack = 0
        for host in (*run.targets, *run.attackers):
            self._booked[host].append(run.span)
        return True

    def _is_free(self, host: Host, span: Span) -> bool:
        padded = Span(span.start - REST_SECONDS, span.end + REST_SECONDS)
        return not any(padded.overlaps(other) for other in (*self._booked[host], *host.outages))

    def _choose_targets(
        self, attack: Attack, family: str, free: list[Host], is_showcase: bool
    ) -> list[Host]:
        dice = self.dice
        suitable = [
            host
            for host in free
            if host.kind not in ("attacker", "guest")
            and attack.suits(host)
            and (host.is_local or not attack.on_the_link)
        ]
        if attack.with_partner:
            pairs = [[host, host.peer or self.plant.router] for host in suitable]
            pairs = [pair for pair in pairs if pair[0] is not pair[1] and pair[1] in suitable]
            return dice.some(dice.pick(pairs), 2) if pairs else []
        if attack.sweeps and (is_showcase or dice.chance(attack.sweeps)):
            return dice.some(suitable, 6 if is_showcase else dice.count(2, 40))
        if family == "mitm":  # impersonation needs the broker to be up
            suitable = [host for host in suitable if host.peer in free]
        if is_showcase and family in ("dos", "ddos"):
            suitable = [host for host in suitable if host.kind == "sensor"]
        if not suitable:
            return []
        # Half the time each kind of device is as likely as the next, however few there are of it.
        kind = dice.pick(sorted({host.kind for host in suitable}))
        return [
            dice.pick([h for h in suitable if h.kind == kind] if dice.chance(0.5) else suitable)
        ]

    def _choose_attackers(
        self, attack: Attack, family: str, targets: list[Host], free: list[Host], is_showcase: bool
    ) -> list[Host]:
        dice, plant = self.dice, self.plant
        wanted = dice.integer(3 if is_showcase else 2, 6) if family == "ddos" else 1
        origin = "own" if is_showcase else dice.pick(("own", "own", "own", "plant", "outside"))
        reachable = plant.router in free and all(host.is_local for host in targets)
        if origin == "outside" and reachable and not attack.on_the_link:
            return [
                plant.add_outsider() for _ in range(wanted * dice.count(1, 3 if wanted > 1 else 1))
            ]
        insiders = [
            host for host in free if host.is_local and host.kind not in ("router", "attacker")
        ]
        if origin == "plant" and len(insiders) >= wanted:
            return dice.some(insiders, wanted)
        own = dice.some([host for host in free if host.kind == "attacker"], wanted)
        room = MOST_OWN_MACHINES - len(plant.of_kind("attacker"))
        if room and not is_showcase and dice.chance(0.3):
            own = own[1:]  # a machine that was never seen before
        own += [plant.add_device("attacker") for _ in range(min(room, wanted - len(own)))]
        return own if len(own) >= min(wanted, 2) else []
