"""millpond's rows of the fault table, with shorter faults and slack for a busy machine."""

from functools import partial

import faults
import pytest
from contenders import OURS
from fault_table import table

pytestmark = pytest.mark.usefixtures("postgres")


@pytest.fixture(params=OURS)
def make(request):
    return request.param


def test_restart_lends_no_dead_connection(make):
    assert faults.restart(make) == faults.Restart(dead=0, unserved=0)


def test_outage_is_probed_gently_and_ends_soon(make):
    result = faults.outage(make, seconds=1)
    assert result.late < 2
    assert 0 < result.attempts <= 20


def test_refusal_is_retried_gently_and_shown(make):
    result = faults.refused(make)
    assert 0 < result.attempts <= 12
    assert result.cause_shown


@pytest.mark.parametrize("fault", faults.HANGS)
def test_hang_costs_neither_the_deadline_nor_the_capacity(make, fault):
    result = fault(partial(make, create_timeout=1, hook_timeout=1), patience=20)
    assert faults.SHORT_TIMEOUT * 0.9 <= result.returned < 3
    assert not result.lent_hung
    assert result.recovered is not None


def test_second_release_changes_nothing(make):
    assert not faults.second_release(make).lent_twice


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_and_their_parent_get_their_own_rows(make):
    assert faults.fork(make, patience=30) == faults.Fork(right=200, wrong=0, parent_works=True)


def test_forgotten_release_is_traced_to_its_site(make):
    assert faults.forgotten_release(make).site_named


def test_overload_leaves_most_answers_in_time(make):
    assert faults.overload(make, seconds=2).share_of_served > 0.5


def test_connection_limit_fails_nobody(make):
    assert faults.connection_limit(make, seconds=1.1) == faults.Served(12, 12)


def test_wrong_password_is_shown_and_not_retried_for_long(make):
    result = faults.wrong_password(make, quiet=1)
    assert result.cause_shown
    assert result.logins == 1


def test_forgetful_nat_costs_a_new_connection(make):
    assert faults.forgetful_nat(make).outcome == "served in"


def test_demoted_primary_fails_one_write(make):
    assert faults.demoted_primary(make) == faults.Served(19, 20)


def test_table_puts_a_pools_two_modes_on_one_row():
    rows = ["fork\tC\tapr\tdefaults\t9 wrong", "fork\tC\tapr\tvalidating\t3 wrong"]
    lines = table([*rows, "fork\tC\tmillpond\tdefaults\t0 wrong"]).splitlines()
    cells = [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines[2:]]
    assert cells == [["C", "millpond", "0 wrong", ""], ["C", "apr", "9 wrong", "3 wrong"]]
