import socket

import pytest

from gbdtlaunch.runtime.supervise.link import connect, listening

LOOPBACK = ("127.0.0.1", 0)


def echo(link):
    while True:
        link.send({"echo": link.receive()})


def test_only_a_connection_with_the_token_is_served():
    with listening(LOOPBACK, "right", echo) as address:
        with socket.create_connection(address):  # a silent connection delays no other
            assert connect(address, "right").call({"a": 1}) == {"echo": {"a": 1}}
        with pytest.raises(ConnectionError):
            connect(address, "wrong").call({"a": 1})


def test_a_link_outlives_its_listener_whose_port_is_closed():
    with listening(LOOPBACK, "token", echo) as address:
        link = connect(address, "token")
        link.call({})
    assert link.call({"b": 2}) == {"echo": {"b": 2}}
    with pytest.raises(ConnectionRefusedError):
        connect(address, "token")


def test_waiting_for_a_silent_peer_times_out():
    with listening(LOOPBACK, "token", echo) as address, pytest.raises(TimeoutError):
        connect(address, "token").receive(seconds=0.01)
