"""Storing contracts. A version never changes."""

from django.dispatch import Signal

from handoffs.models import ContractRow
from handoffs.protocol.contracts import Contract
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import dump, same
from handoffs.protocol.refusals import Refused
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write

contract_stored = Signal()
"""Sent with `project_id`, `contract` and `author`, inside the transaction."""


def store_contracts(project_id: int, contracts: list[Contract], author: Sender) -> list[bool]:
    """For each, whether it is new. If one differs from its stored version, none is stored."""
    return write(project_id, lambda project_state: add_contracts(project_state, contracts, author))


def add_contracts(project_state: StoredProjectState, contracts: list[Contract], author: Sender) -> list[bool]:
    fresh: dict[str, Contract] = {}
    outcomes = []
    for contract in contracts:
        stored = fresh.get(contract.ref) or project_state.contract(contract.ref)
        if stored is None:
            fresh[contract.ref] = contract
        elif not same(stored.body, contract.body):
            message = f"Contract {contract.ref} exists with another body. A version never changes: use a new number."
            raise Refused("contract_conflict", message)
        outcomes.append(stored is None)
    for each in fresh.values():
        key = {"project_id": project_state.project_id, "name": each.name, "version": each.version}
        ContractRow.objects.create(**key, body=dump(each.body), since=project_state.last_seq, created_by=author.name)
        contract_stored.send(Contract, project_id=project_state.project_id, contract=each, author=author)
    project_state.forget_contracts()
    return outcomes


def all_contracts(project_id: int) -> list[Contract]:
    return [row.contract for row in ContractRow.objects.filter(project_id=project_id).order_by("name", "version")]
