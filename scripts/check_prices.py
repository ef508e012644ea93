"""Compares the built-in table with genai-prices for the most used models, and prints what differs.

`make check-prices` runs it. It fails if the table lacks a price or a window for one of them.
"""

import json
import math
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ModelInfo, TieredPrices

MODELS = {
    "openai": """gpt-6.2-sol gpt-6.2-astra gpt-6.1-sol gpt-6-luna gpt-5.6-sol gpt-5.6-terra gpt-5.5 gpt-5.4-mini
        gpt-5.3-codex gpt-5.1 gpt-5-nano gpt-4.1 gpt-4o-mini""",
    "anthropic": """claude-opus-5-6 claude-opus-5-5 claude-opus-5 claude-fable-5-2 claude-sonnet-5-5 claude-sonnet-5
        claude-sonnet-4-6 claude-haiku-5-5 claude-haiku-4-5""",
    "google": "gemini-4-carbon gemini-4-hydrogen gemini-3.8-flash gemini-3.5-flash gemini-3.5-flash-lite gemini-3.1-pro-preview",
    "deepseek": "deepseek-flash deepseek-v4-pro",
}
RATES = {
    "input": "input_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_hour": "cache_write_1h_mtok",
    "output": "output_mtok",
}
Figures = dict[str, float]


def our_figures(row: dict[str, Any]) -> Figures:
    figures = {name: row.get(name, 0) for name in ["window", "long_above", *RATES]}
    return figures | {f"long {name}": rate for name, rate in row.get("long", {}).items()}


def their_figures(model: ModelInfo, when: datetime) -> Figures:
    prices = model.get_prices(when)
    figures: Figures = {"window": model.context_window or 0, "long_above": 0}
    for name, field in RATES.items():
        rate = getattr(prices, field, None)
        if rate is None and name in ("read", "write"):
            rate = prices.input_mtok  # no discount, and no fee
        if isinstance(rate, TieredPrices):
            figures["long_above"] = rate.tiers[0].start
            figures[f"long {name}"] = float(rate.tiers[0].price)
            rate = rate.base
        figures[name] = float(rate or 0)
    return figures


def differences(ours: Figures, theirs: Figures) -> list[str]:
    def show(figure: float) -> str:
        return f"{figure:,.10g}" if figure else "none"

    pairs = {name: (ours.get(name, 0), theirs.get(name, 0)) for name in ours | theirs}
    return [
        f"{name} {show(a)} against {show(b)}" for name, (a, b) in pairs.items() if not math.isclose(a, b, rel_tol=0.005)
    ]


def main(table: Path) -> None:
    source, *rows = map(json.loads, table.read_text(encoding="utf-8").splitlines())
    by_name = {row["name"]: row for row in rows}
    # DeepSeek has cheaper hours, and the table has its full price, which holds at 02:00 on a weekday.
    today = datetime.now(UTC)
    when = datetime.fromisocalendar(today.isocalendar().year, today.isocalendar().week, min(today.isoweekday(), 5))
    when = when.replace(hour=2, tzinfo=UTC)
    print(f"LiteLLM {source['version']} of {source['date']}, against genai-prices {version('genai-prices')}")
    for provider in (p for p in providers if p.id in MODELS):
        for name in MODELS[provider.id].split():
            row = by_name.get(name.replace(".", "-"), {})
            if not row.get("window"):
                sys.exit(f"{table} has no price or no window for {name}")
            model = provider.find_model(name)
            found = differences(our_figures(row), their_figures(model, when)) if model else ["not in genai-prices"]
            taken_for = f" (as {model.id})" if model and model.id != name else ""
            print(f"{name}{taken_for}: {'; '.join(found) or 'agrees'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
