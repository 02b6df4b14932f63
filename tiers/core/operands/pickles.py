"""What the pickles of all operand types share."""


def check_pickle_version(name: str, found: int, known: int) -> None:
    """Refuse a pickle from a later release, whose fields we could misread."""
    if found > known:
        raise ValueError(
            f"this {name} was pickled in format {found}, and this release reads up to {known}. "
            "Upgrade gemm-tiers."
        )
