import psutil
import pytest

if set(psutil.net_if_addrs()) != {"lo"}:
    pytest.exit("Ray and Harbor run only with no way out. Start these tests through tests/heavy/isolated.")
