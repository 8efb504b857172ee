"""Runs libFuzzer on each target, and lists the kinds of failure that it has found.

Corpora and findings stay in build/address/fuzz. A finding that no longer fails is dropped from
there: keep one of each kind in tests/fuzz/inputs.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz_seeds import SEEDS
from sources import ROOT

BUILD = ROOT / "build" / "address"
LIMITS = ["-timeout=10", "-rss_limit_mb=2048"]
EDGES = [0, -1, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63), "1e999", "nan", "[]", "[" * 50]


def fuzzer(target: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    settings = {"TENON_FUZZ_TARGET": target, "UBSAN_OPTIONS": "print_stacktrace=1"}
    return subprocess.run(
        [BUILD / "bin" / "fuzzer", *LIMITS, *arguments],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        errors="replace",
    )


def explore(target: str, seconds: int, findings: Path) -> str:
    """Gives libFuzzer's last account of its runs."""
    corpus = findings.with_name("corpus")
    corpus.mkdir(exist_ok=True)
    for seed in SEEDS[target]():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = findings.with_name("words")
    words.write_text("".join(f'"{word}"\n' for word in EDGES))
    going_on = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"]
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={findings}/", f"-dict={words}"]
    flags += ["-max_len=1000"] if target == "model" else []
    log = fuzzer(target, *flags, *going_on, corpus).stderr
    accounts: list[str] = re.findall(r"^#\d+: cov: .*", log, re.MULTILINE)
    if not accounts:
        sys.exit(f"error: the fuzzer did not run on {target}\n{log}")
    return accounts[-1]


def kind_of(log: str) -> str:
    found = re.search(r"(what\(\): |runtime error: |Assertion |ERROR: ).*", log)
    return re.sub(r"-?\b(0x\w+|\d{5,})", "N", found[0] if found else log)[:200]


def fuzz(target: str, seconds: int) -> bool:
    findings = BUILD / "fuzz" / target / "findings"
    findings.mkdir(parents=True, exist_ok=True)
    lines = [f"{target}: {explore(target, seconds, findings) if seconds else 'not fuzzed'}"]
    kinds: dict[str, Path] = {}
    for finding in sorted(findings.glob("*-" + "?" * 40), key=lambda it: it.stat().st_size):
        done, log = fuzzer(target, finding), finding.with_suffix(".log")
        if done.returncode == 0:
            finding.unlink()
            log.unlink(missing_ok=True)
        else:
            log.write_text(done.stderr)
            kinds.setdefault(kind_of(done.stderr), log)
    lines += [f"  {kind}\n    {log.relative_to(ROOT)}" for kind, log in kinds.items()]
    print(*lines, sep="\n", flush=True)
    return not kinds


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(SEEDS)}")
    parser.add_argument("--seconds", type=int, default=600, help="each; 0 only retries findings")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(SEEDS):
        parser.error(f"there is no target {unknown.pop()}: choose from {', '.join(SEEDS)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda it: fuzz(it, arguments.seconds), arguments.targets or SEEDS))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
