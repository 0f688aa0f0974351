apiVersion: v1
kind: ConfigMap
metadata:
  name: mongodb-teardown
  labels:
    teardown.dev/rules: "true"
data:
  rules: |
    - name: db-mongodb
      selector: app.kubernetes.io/name=mongodb
      groupBy: app.kubernetes.io/instance
      keep:
        services: app.kubernetes.io/name=mongodb
      timeout: 10m
      stages:
        - name: members
          order: reverse-ordinal
          batch: 1
          drain:
            # While all the others are well, a primary steps down. The step ends once another member leads.
            - when: scale-in, rollout, eviction
              container: mongodb
              exec:
                - mongosh
                - --quiet
                - 127.0.0.1:27017/admin
                - --eval
                - |
                  const login = admin => admin.auth(process.env.MONGODB_ROOT_USER, fs.readFileSync(process.env.MONGODB_ROOT_PASSWORD_FILE, "utf8").trim()) && admin;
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
              container: mongodb
              exec:
                - mongosh
                - --quiet
                - 127.0.0.1:27017/admin
                - --eval
                - |
                  const login = admin => admin.auth(process.env.MONGODB_ROOT_USER, fs.readFileSync(process.env.MONGODB_ROOT_PASSWORD_FILE, "utf8").trim()) && admin;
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
