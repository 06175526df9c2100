from mesh.daemon.delivery.queue import DeliveryQueue
from mesh.protocol import wire

ONE, TWO = (wire.Deliver(f"tx_{seq}", "bob", "", seq=seq) for seq in (1, 2))


class Adapter(list):
    harness = "test"
    push = list.append

    def __bool__(self):
        return True


def given_to_the_next_adapter_without_the_hub(queue):
    queue.attach(None)
    queue.attach(adapter := Adapter(), hub_redelivers=False)
    return list(adapter)


def holding(*deliveries):
    (queue := DeliveryQueue(answer=lambda receipt: None)).attach(Adapter())
    for delivery in deliveries:
        queue.deliver(delivery)
    return queue


def test_what_was_not_acknowledged_goes_to_the_next_adapter_while_the_hub_is_away():
    assert given_to_the_next_adapter_without_the_hub(holding(ONE, TWO)) == [ONE, TWO]


def test_but_not_what_is_behind_a_refused_message_which_only_the_hub_has():
    (queue := holding(ONE, TWO)).refuse(ONE.id, "busy", retryable=True)
    assert given_to_the_next_adapter_without_the_hub(queue) == []


def test_a_refusal_is_over_once_the_window_starts_afresh():
    (queue := holding(ONE)).refuse(ONE.id, "busy", retryable=True)
    queue.push(ONE)
    assert given_to_the_next_adapter_without_the_hub(queue) == [ONE]
