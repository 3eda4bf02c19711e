"""Commands that Docker and podman share, each with a line that its output must have.

In each, `engine` is the command, and `run` is its `run` with the runtime under test.
"""

CORE = {
    "run": ("0123 7:8 input\n", """
        mkdir -m 777 data; printf 0123 >data/in
        printf input | run --rm --network none -i -v $PWD/data:/data -u 7:8 --read-only \\
            -e A=b -h name box \\
            sh -c 'echo $(cat /data/in) $(id -u):$(id -g) $(cat); echo $A $HOME $(hostname) $$
            ls /dev
                   grep -E "^(Cap|Seccomp:|NoNew)" /proc/self/status; echo x >/data/out; touch /x
                   exit 3' 2>err
        echo $?; cat err; stat -c '%u %g %a' data/out"""),
    "terminal and memory": ("/dev/pts/0~\n137\n", """
        run --rm --network none -t -m 32m box sh -c 'tty; exec tail /dev/zero' | tr '\\r' '~'
        echo $PIPESTATUS"""),
    "detached": ("copied in\n", """
        run -d --network none --name web box sh -c \\
            'trap "echo bye; exit 4" TERM; echo hi; echo made >/made; while :; do sleep 1 & wait
            done' >/dev/null
        echo copied in >file; engine cp file web:/tmp/file
        engine exec -u 5 web sh -c 'cat /tmp/file; id -u; exit 6'; echo $?
        engine cp web:/made back; cat back
        engine stop -t 60 web; engine logs web; engine wait web; engine rm web"""),
}

REST = {
    "commands that cannot run": ("127\n126\n", """
        run --rm --network none box missing; echo $?; run --rm --network none box /etc/passwd
        echo $?"""),
    "kill and remove": ("137\n", """
        run -d --network none --name web box sleep 999 >/dev/null
        engine exec web missing >/dev/null; echo $?
        engine exec -t web tty; echo typed | engine exec -i web cat
        engine pause web >/dev/null; engine inspect -f '{{.State.Status}}' web
        engine unpause web >/dev/null
        engine kill web >/dev/null; engine wait web; engine start web >/dev/null
        engine rm -f web >/dev/null; engine ps -aq"""),
    "commit": ("4755 12 34\n", """
        run --network none --name web box sh -c 'echo x >/made; chown 12:34 /made; chmod 4755 /made
        rm /bin/yes'
        engine commit web made >/dev/null; engine rm web
        run --rm --network none made sh -c 'stat -c "%a %u %g" /made; ls /bin/yes'
        engine rmi made >/dev/null"""),
    "network": ("served\nserved\n", """
        engine network create net >/dev/null
        run -d --network net -p 8080:80 --name web box sh -c 'echo served >/tmp/page
        exec httpd -f -h /tmp' >/dev/null
        curl -s --retry 60 --retry-all-errors --retry-delay 1 http://127.0.0.1:8080/page
        run --rm --network net box wget -qO- http://web/page
        engine kill web >/dev/null; engine rm -f web >/dev/null
        engine network rm net >/dev/null"""),
}
