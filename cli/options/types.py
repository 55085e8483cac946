"""The types of the options' values."""

import click


class NumberListType(click.ParamType[float | tuple[float, ...] | str]):
    """One number, several between commas, or one of `keywords`."""

    name = "numbers"

    def __init__(self, *keywords: str) -> None:
        self.keywords = keywords

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float | tuple[float, ...] | str:
        if not isinstance(value, str) or value in self.keywords:
            return value
        try:
            numbers = tuple(map(float, value.split(",")))
        except ValueError:
            choices = "".join(f"{keyword}, " for keyword in self.keywords)
            self.fail(f"{value!r} is not {choices}a number or numbers between commas.", param, ctx)
        return numbers if len(numbers) > 1 else numbers[0]


class ClassWeightType(click.ParamType[dict[str, float] | str]):
    """`balanced`, or label=weight pairs between commas."""

    name = "balanced|LABEL=W,..."

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, float] | str:
        if value == "balanced":
            return value
        pairs = [pair.rsplit("=", 1) for pair in value.split(",")]
        try:
            return {label.strip(): float(weight) for label, weight in pairs}
        except ValueError:
            self.fail(f"{value!r} is neither balanced nor a list such as cat=2,dog=1.", param, ctx)
