"""How often is there an incident when nobody attacks?

    python -m benchmarks.false_incidents

The shipped model and default settings watch simulated plants, each from a cold start.
"""

from cpsnet.models.bundle import load_bundle

from .plants import watch

CORPORA = (("4 to 60 minutes", 3, 450, None), ("4 hours", 4, 20, 240))


def main() -> None:
    print("| Each watched for | Plants | Device-days | False incidents |\n|---|---|---|---|")
    for length, seed, plants, minutes in CORPORA:
        seen = watch(load_bundle(), seed, plants=plants, minutes=minutes, families=())
        print(
            f"| {length} | {plants} | {seen.device_days:.0f} | {seen.false_incidents} |", flush=True
        )


if __name__ == "__main__":
    main()
