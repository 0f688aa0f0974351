names: [mongodb, mongo, mongodb-community-server, percona-server-mongodb]
ports: [mongodb, mongod, "27017"]
---
{{- if or (not (has `--replSet|^MONGODB_REPLICA_SET_NAME=`)) (has `^MONGODB_REPLICA_SET_MODE=arbiter`)}}{{decline "its pods are not a replica set's data-bearing members."}}{{end}}
{{- if has `--tls`}}{{decline "it uses TLS, which the template for MongoDB does not cover."}}{{end}}
{{- $login := "admin => admin"}}
{{- $user := variable "MONGODB_ROOT_USER" "MONGO_INITDB_ROOT_USERNAME"}}
{{- with variable "MONGODB_ROOT_PASSWORD" "MONGO_INITDB_ROOT_PASSWORD"}}
{{- $login = printf "admin => admin.auth(process.env.%s, process.env.%s) && admin" $user .}}
{{- else with variable "MONGODB_ROOT_PASSWORD_FILE" "MONGO_INITDB_ROOT_PASSWORD_FILE"}}
{{- $login = printf "admin => admin.auth(process.env.%s, fs.readFileSync(process.env.%s, \"utf8\").trim()) && admin" $user .}}
{{- end}}
{{- $mongosh := printf "- mongosh\n          - --quiet\n          - 127.0.0.1:%s/admin\n          - --eval" portNumber}}
timeout: 10m
stages:
  - name: members
    order: reverse-ordinal
    batch: 1
    drain:
      # While all the others are well, a primary steps down. The step ends once another member leads.
      - when: scale-in, {{restarts}}
        container: {{container}}
        exec:
          {{$mongosh}}
          - |
            const login = {{$login}};
            const ill = login(db).runCommand({replSetGetStatus: 1}).members.filter(m => !m.self && ![1, 2, 7].includes(m.state));
            if (ill.length > 0) throw new Error(`${ill[0].name} is ${ill[0].stateStr}`);
            if (db.hello().isWritablePrimary) rs.stepDown();
            for (let i = 0; !db.hello().primary || db.hello().isWritablePrimary; i++) {
              if (i == 100) throw new Error("no other member leads");
              sleep(200);
            }
        timeout: 1m
        showOutput: true

      # The primary removes the member. It answers once a majority has the new configuration.
      - when: scale-in
        container: {{container}}
        exec:
          {{$mongosh}}
          - |
            const login = {{$login}};
            const {me, primary, setName} = db.hello();
            if (!setName) quit(); // removed already
            if (!primary) throw new Error("no member leads");
            const admin = login(new Mongo(primary).getDB("admin"));
            const {config} = admin.runCommand({replSetGetConfig: 1});
            config.members = config.members.filter(m => m.host != me);
            config.version++;
            admin.runCommand({replSetReconfig: config}).ok || quit(1);
        timeout: 1m
        onFailure: hold
        showOutput: true
