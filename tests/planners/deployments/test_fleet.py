from planners.deployments.fleet import rollout_order


def test_providers_come_before_their_consumers_and_the_rest_go_by_name():
    assert rollout_order({"a": {"z", "gone"}, "b": (), "m": (), "z": {"m"}}) == ["m", "z", "a", "b"]


def test_deployments_that_consume_each_others_links_each_get_a_turn():
    assert rollout_order({"a": {"b"}, "b": {"a"}, "c": {"a"}}) == ["b", "a", "c"]


def test_a_chain_of_any_length_is_sorted():
    chain = {f"{number:04}": {f"{number + 1:04}"} for number in range(3000)}

    assert rollout_order(chain) == sorted(chain, reverse=True)
