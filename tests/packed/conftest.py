import pytest

from tiers.packed import planning

# Between them, these records take every kernel.
RECORDS = {"emulated": "skylake", "avx512": "skylake", "avx2": "zen3", "neon": "neoverse"}


@pytest.fixture(autouse=True)
def record_that_suits_the_variant(request):
    variant = request.getfixturevalue("variant") if "variant" in request.fixturenames else None
    with planning(cpu=RECORDS.get(variant)):
        yield
