"""Attacks on web applications and on logins. Only their sizes and rhythms are modelled."""

import numpy as np

from ..dice import Span
from ..plant import WEB_PORTS
from ..tcp import Connections, dial
from .run import Run

REQUEST_BUDGET = 700


def _requests(run: Run, times: np.ndarray) -> tuple[Connections, np.ndarray]:
    """The tools open a connection for each request."""
    port = run.dice.pick([port for port in run.target.services if port in WEB_PORTS])
    return dial(run.traffic, run.attacker, run.target, port, times)


def sql_injection(run: Run) -> None:
    """Long and varied queries. Error messages and dumped rows come back."""
    dice = run.dice
    links, ready = _requests(run, run.times(run.pace(1, 25, REQUEST_BUDGET)))
    queries = dice.integer(200, 450) + dice.sizes(dice.scale(80, 250), 0.7, len(ready))
    pages = dice.sizes(dice.scale(500, 5000), dice.between(0.3, 0.9), len(ready))
    links.close(links.ask(ready, queries, pages, dice.scale(0.003, 0.05)))


def blind_sql_injection(run: Run) -> None:
    """One bit for each request: nearly the same query, and one of two pages or delays."""
    dice = run.dice
    links, ready = _requests(run, run.times(run.pace(2, 50, REQUEST_BUDGET)))
    queries = dice.integer(400, 800) + dice.integers(0, 6, len(ready))
    is_true, timed = dice.chances(0.5, len(ready)), dice.chance(0.3)
    pages = dice.count(400, 5000) + is_true * (0 if timed else dice.integer(5, 60))
    links.close(links.ask(ready, queries, pages, 0.005 + is_true * timed * dice.between(1, 3)))


def command_injection(run: Run) -> None:
    """Forms posted from a list, as headers and then a body. Some make the server call back."""
    dice = run.dice
    links, ready = _requests(run, run.times(run.pace(0.5, 6, REQUEST_BUDGET)))
    ready = links.tell(ready, dice.integer(200, 550), acked=False)
    pages = dice.count(300, 5000) + dice.sizes(40, 1.5, len(ready))
    done = links.ask(ready, dice.sizes(50, 0.6, len(ready)), pages, dice.scale(0.02, 1))
    links.close(done)
    if dice.chance(0.5):
        run.traffic.ping(ready[dice.chances(0.15, len(ready))], run.target, run.attacker, 56)


def cross_site_scripting(run: Run) -> None:
    """A fuzzer on a connection that it keeps alive. Each page reflects what was sent."""
    dice = run.dice
    times = run.times(run.pace(2, 60, 2 * REQUEST_BUDGET))
    reuse = dice.pick((1, dice.count(5, 100), 100))
    links, ready = _requests(run, times[::reuse])
    which = np.arange(len(times)) // reuse
    scripts = dice.sizes(dice.scale(40, 120), 0.4, len(times))
    sent = np.maximum(times, ready[which])
    done = links[which].ask(sent, dice.integer(250, 500) + scripts, dice.count(600, 6000) + scripts)
    links.close(np.maximum.reduceat(done, np.arange(0, len(times), reuse)))


def backdoor_upload(run: Run) -> None:
    """Files are posted, and then used as a shell."""
    dice, rate = run.dice, run.pace(0.4, 3, REQUEST_BUDGET)
    uploads = np.append(run.span.start, dice.arrivals(run.span, dice.scale(0.05, 0.5)))
    links, ready = _requests(run, uploads)
    files = dice.sizes(dice.scale(4000, 80_000), 0.5, len(ready))
    links.close(links.ask(ready, files, dice.count(300, 4000), 0.02))
    links, ready = _requests(run, run.times(rate))
    commands, output = dice.sizes(250, 0.15, len(ready)), dice.sizes(300, 0.9, len(ready))
    links.close(links.ask(ready, commands, output, 0.03))


def guess_passwords(
    run: Run, links: Connections, ready: np.ndarray, tries: int, wait: float
) -> np.ndarray:
    """The opening of SSH or Telnet, and `tries` logins that each take `wait` seconds to fail."""
    dice = run.dice
    if links.port == 22:
        ready = links.back.tell(ready, dice.integer(21, 43))
        for request, reply in (
            (23, dice.integer(400, 1100)),
            (dice.integer(600, 1500), 500),
            (60, 44),
        ):
            ready = links.ask(ready, request, reply, 0.01)
        for _ in range(tries):
            ready = links.ask(ready, 52 + 16 * dice.integers(1, 3, len(ready)), 52, wait)
        return ready
    for request, reply in ((3, 12), (12, 15), (9, dice.integer(20, 90))):
        ready = links.ask(ready, request, reply)
    for _ in range(tries):
        name = dice.integers(5, 12, len(ready))
        ready = links.back.tell(links.ask(ready, name, name) + 0.02, 10)  # its echo, and a prompt
        ready = links.ask(ready + 0.1, dice.integers(5, 16, len(ready)), dice.integer(18, 40), wait)
    return ready


def _dictionary(run: Run, port: int) -> None:
    """hydra's parallel tasks, each of which connects again when the server has had enough."""
    dice = run.dice
    guesses_per_second = run.pace(0.5, 15, REQUEST_BUDGET)
    wait = dice.pick((dice.between(1.5, 3.5), dice.scale(0.1, 1.5)))
    tries = min(dice.integer(1, 8), int(run.span.seconds / wait) + 1)
    seconds, tasks = tries * (wait + 0.15) + 0.4, max(1, round(guesses_per_second * wait))
    opening = Span(run.span.start, max(run.span.end - seconds, run.span.start + 0.1))
    rounds = np.arange(*opening, seconds)
    times = np.sort((rounds[:, None] + dice.uniform(0, dice.scale(0.1, 3), tasks)).ravel())
    links, ready = dial(run.traffic, run.attacker, run.target, port, times)
    closer = links.back if dice.chance(0.5) else links
    closer.close(guess_passwords(run, links, ready, tries, wait), reset=dice.chance(0.2))


def ssh_dictionary(run: Run) -> None:
    _dictionary(run, 22)


def telnet_dictionary(run: Run) -> None:
    _dictionary(run, 23)
