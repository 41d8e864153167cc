"""Workers that join by hand, and callers that should get nowhere."""

import os
import socket
import ssl
import sys

import msgspec
import psutil
import pytest
from mrsim_tcp.launching.launchers import Ssh
from mrsim_tcp.net import wire
from mrsim_tcp.net.frames import frame
from mrsim_tcp.net.keys import contexts, make_key, read_key, write_key
from mrsim_tcp.settings import TcpSettings
from tcp.leftovers import eventually, processes
from wine import wine_lacks

import mrsim
from mrsim.core import MAP, Attempt, Task
from mrsim.trace.records import Joined

JOB, DATA = mrsim.Job(lambda key, value: [(key, value)]), mrsim.records([1])


def address_of(master):
    host, port = master.stderr.readline().split("--master ")[1].split()[0].split(":")
    return host, int(port)


def start_worker(shell, address, key, *more):
    return shell.start("worker", "--master", "{}:{}".format(*address), "--key", key, *more)


def call(address, key, folder):
    return contexts(key, folder)[1].wrap_socket(socket.create_connection(address, 20))


def answer_to(connection, data):
    with connection:
        try:
            connection.sendall(data)
            return connection.recv(1000)
        except (ssl.SSLError, ConnectionError):
            return b""


def test_workers_join_by_hand_before_the_job_and_in_the_middle(shell):
    key = shell.folder / "key"
    master = shell.start_job("--by-hand", "--key", key)
    address = address_of(master)
    first = start_worker(shell, address, key, "--slots", 1)
    shell.wait_half_way()
    second = start_worker(shell, address, key, "--rack", "attic", "--slots", 2)

    shell.wait_for('"worker":"m1"}')
    shell.release()
    trace = shell.assert_right(master)
    assert [(j.worker, j.rack, j.map_slots) for j in trace.of(Joined)] == [("m1", "attic", 2)]
    assert any(row.counts and row.worker == "m1" for row in trace.attempts().values())
    said = "Joined the master at {}:{}.\n".format(*address)
    assert [shell.ended(worker) for worker in (first, second)] == [(0, said), (0, said)]
    assert sys.platform == "win32" or key.stat().st_mode & 0o777 == 0o600
    shell.assert_clean()


@wine_lacks("the list of a process's sockets")
def test_garbage_silence_and_strangers_do_not_disturb_a_job(shell):
    master = shell.start_job("--machines", 1, "--key", shell.folder / "key")
    address = address_of(master)
    shell.wait_half_way()
    key = read_key(shell.folder / "key")
    ports = [
        connection.laddr
        for process in processes(shell.tmpdir)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(ports) == 2 and {port.ip for port in ports} == {"127.0.0.1"}
    assert not any("PRIVATE KEY" in str(p.cmdline()) for p in processes(shell.tmpdir))
    silent = [socket.create_connection(port) for port in ports for _ in range(10)]
    get_program = frame(msgspec.msgpack.encode(wire.GetProgram(0)))
    no_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    no_certificate.check_hostname, no_certificate.verify_mode = False, ssl.CERT_NONE
    assert answer_to(call(address, key, shell.folder), get_program)
    for port in ports:
        assert b"HTTP" not in answer_to(socket.create_connection(port), b"GET / HTTP/1.0\r\n\r\n")
        assert not answer_to(
            no_certificate.wrap_socket(socket.create_connection(port)), get_program
        )
        assert not answer_to(call(port, key, shell.folder), frame(b"nonsense"))
    put = wire.PutResult(0, Attempt(Task(MAP, 0), 9), [("../../../outside", 1)])
    data = frame(msgspec.msgpack.encode(put)) + frame(b"x")
    assert not answer_to(call(address, key, shell.folder), data)
    assert not list(shell.folder.rglob("outside"))
    shell.release()
    shell.assert_right(master)
    for connection in silent:
        connection.close()


@pytest.mark.slow
def test_a_wrong_key_and_other_versions_are_named_at_both_ends(shell):
    master = shell.start_job("--by-hand", "--key", shell.folder / "key", "--join-timeout-s", 6)
    address = address_of(master)
    hello = frame(msgspec.msgpack.encode(wire.Hello("mrsim 0.0.1 on Python 3.9")))
    refusal = answer_to(call(address, read_key(shell.folder / "key"), shell.folder), hello)
    assert b"mrsim 0.0.1 on Python 3.9" in refusal and wire.VERSIONS.encode() in refusal
    write_key(make_key(), shell.folder / "other")
    code, errors = shell.ended(start_worker(shell, address, shell.folder / "other"))
    assert code == 1 and errors.startswith("Wrong key")
    code, errors = shell.ended(master)
    assert code == 1 and "No worker joined" in errors
    assert "Python 3.9" in errors and "wrong key" in errors
    shell.assert_clean()


@pytest.mark.slow
def test_a_worker_says_when_no_master_answers_or_its_master_dies(shell):
    master = shell.start_job("--by-hand", "--key", key := shell.folder / "key")
    worker = start_worker(shell, address_of(master), key, "--slots", 1)
    shell.wait_half_way()
    master.kill()
    assert "went away" in shell.ended(worker)[1]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        worker = start_worker(shell, closed.getsockname(), key, "--join-timeout-s", 0.3)
        assert "No master answers at 127.0.0.1" in shell.ended(worker)[1]
    assert eventually(lambda: not processes(shell.tmpdir))
    shell.assert_clean()


def test_a_key_file_must_be_a_key_and_private(tmp_path):
    write_key("not a key", path := tmp_path / "key")
    with pytest.raises(mrsim.MrsimError, match="is not an mrsim key"):
        read_key(path)
    if os.name == "posix":
        path.chmod(0o644)
        with pytest.raises(mrsim.MrsimError, match="chmod 600"):
            read_key(path)


def test_no_worker_joining_is_named(tmp_path):
    with pytest.raises(mrsim.MrsimError, match=r"No worker joined within 0\.1 s"):
        mrsim.run(JOB, DATA, backend="tcp", by_hand=True, key=tmp_path / "k", join_timeout_s=0.1)


def test_a_scratch_folder_that_cannot_be_made_gets_one_remedy(tmp_path):
    (file := tmp_path / "not found").touch()  # words that a shell has for a missing Python
    with pytest.raises(mrsim.MrsimError, match=r"Choose another --scratch\.$"):
        mrsim.run(JOB, DATA, backend="tcp", machines=1, scratch=str(file))


def test_what_ssh_or_the_shell_says_gets_its_remedy():
    remedy = Ssh(TcpSettings.of({"hosts": ["a"]})).remedy
    assert "ssh HOST" in remedy("me@a: Permission denied (publickey).")
    assert "--remote-python" in remedy("bash: /opt/python: No such file or directory")


@pytest.mark.parametrize("setting", ["port", "status_port"])
def test_a_busy_port_is_named(tmp_path, setting):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(mrsim.MrsimError, match=f"[Pp]ort {port}.*another"):
            mrsim.run(JOB, DATA, backend="tcp", output=tmp_path / "out", **{setting: port})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale": 10}, "takes no --scale"),
        ({"machines": 500}, "too many for one machine"),
        ({"by_hand": True}, "Add --key"),
        ({"hosts": "a,b"}, "a file with one host a line"),
        ({"hosts": ["a"], "machines": 2}, "1 hosts are named"),
        ({"hosts": ["a"], "ssh_config": "absent"}, "absent"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(mrsim.MrsimError, match=message):
        mrsim.run(JOB, DATA, backend="tcp", **settings)
