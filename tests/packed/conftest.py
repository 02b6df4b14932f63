import pytest

from tiers.packed import cpus, planning

# Between them, these records take every kernel.
RECORDS = {"emulated": "skylake", "avx512": "skylake", "avx2": "zen3", "neon": "neoverse"}
RECORDS["amx"] = "sapphire"


@pytest.fixture(autouse=True)
def record_that_suits_the_variant(request):
    variant = request.getfixturevalue("variant") if "variant" in request.fixturenames else None
    # The matrix units have tests of their own, and would take calls that are meant for other paths.
    record = RECORDS.get(variant) and cpus.RECORDS[RECORDS[variant]]._replace(matrix_unit=False)
    with planning(cpu=record):
        yield
