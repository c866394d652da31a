from Testing.engine.live.peers import Peer, eventually, message
from usreg.live import server
from usreg.live.address import LOOPBACK, Address


def test_a_client_that_does_not_read_misses_whole_messages_and_delays_no_other(closed_later, caplog):
    caplog.set_level("INFO")
    sender = closed_later(server.Server(Address(LOOPBACK, 0)))
    quick, stuck = (closed_later(Peer.of(sender.address)) for _ in range(2))
    eventually(lambda: caplog.text.count("has connected") == 2)
    body = bytes(8_000_000)
    for n in range(20):
        sender.send(message(b"IMAGE", body, timestamp=n))
        assert quick.read()[2] == n

    late = [stuck.read()[2]]
    while late[-1] != 19:
        late.append(stuck.read()[2])
    assert len(late) < 10


def test_clients_past_the_limit_are_turned_away_until_one_leaves(closed_later, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(server, "MOST_CLIENTS", 1)
    sender = closed_later(server.Server(Address(LOOPBACK, 0)))
    first, second = (closed_later(Peer.of(sender.address)) for _ in range(2))
    assert second.stream.read() == b""
    first.close()
    eventually(lambda: closed_later(Peer.of(sender.address)) and caplog.text.count("has connected") == 2)
