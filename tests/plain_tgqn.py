"""The TGQN as the paper writes it: slow, in float64, one episode, step and view at a time.

It shares no code with the product, only its weights by name. Inputs are concatenated and convolved
by the library, nothing is hoisted or packed, and the densities are written out.
"""

import math

import tensorflow as tf

relu = tf.nn.relu


class PlainTGQN:
    def __init__(self, config, weights):
        self.config, self.w = config, weights

    def conv(self, name, maps, stride=1):
        return tf.nn.conv2d(maps, self.w[f"{name}.kernel"], stride, "SAME") + self.w[f"{name}.bias"]

    def deconv(self, name, maps):
        kernel = tf.transpose(self.w[f"{name}.kernel"], [0, 1, 3, 2])
        shape = [1, 2 * maps.shape[1], 2 * maps.shape[2], kernel.shape[2]]
        return tf.nn.conv2d_transpose(maps, kernel, shape, 2, "SAME") + self.w[f"{name}.bias"]

    def spread(self, vector):
        side = self.config.image_size // self.config.patch_size // 4
        return tf.broadcast_to(tf.cast(vector, tf.float64), [1, side, side, len(vector)])

    def viewpoint(self, x):
        return (self.spread(x) - self.config.viewpoint_centre) / self.config.viewpoint_spread

    def start(self, name):
        return self.w[f"{name}.start_hidden"], self.w[f"{name}.start_cell"]

    def lstm(self, name, inputs, state, first_kernels=()):
        hidden, cell = state
        names = [*first_kernels, f"{name}.steady", f"{name}.recurrent"]
        kernel = tf.concat([self.w[f"{part}.kernel"] for part in names], axis=2)
        gates = tf.nn.conv2d(tf.concat([*inputs, hidden], -1), kernel, 1, "SAME")
        i, f, o, u = tf.split(gates + self.w[f"{name}.steady.bias"], 4, -1)
        cell = tf.sigmoid(f) * cell + tf.sigmoid(i) * tf.tanh(u)
        return tf.sigmoid(o) * tf.tanh(cell), cell

    def patches(self, image):
        n = self.config.patch_size
        return tf.concat([image[None, i::n, j::n] for i in range(n) for j in range(n)], -1)

    def picture(self, patches):
        n, side = self.config.patch_size, self.config.image_size
        pixels = tf.reshape(patches, [side // n, side // n, n, n, 3])
        return tf.reshape(tf.transpose(pixels, [0, 2, 1, 3, 4]), [side, side, 3])

    def tower(self, viewpoint, image):
        stem = relu(self.conv("encoder.stem", self.patches(image) - self.config.background, 2))
        long = relu(
            self.conv("encoder.image_outer", relu(self.conv("encoder.image_inner", stem)), 2)
        )
        maps = relu(self.conv("encoder.image_skip", stem, 2)) + long
        both = relu(
            self.conv("encoder.view_branches", tf.concat([maps, self.viewpoint(viewpoint)], -1))
        )
        skip, inner = both[..., : self.config.tower_depth], both[..., self.config.tower_depth :]
        return relu(self.conv("encoder.mix", skip + relu(self.conv("encoder.view_outer", inner))))

    def code(self, views):
        return self.w["encoder.offset"] + sum(self.tower(x, y) for x, y in views)

    def render(self, h, z, viewpoint):
        config = self.config
        canvas = self.patches(tf.zeros([config.image_size, config.image_size, 3], tf.float64))
        state = (tf.zeros([*h.shape[:3], config.renderer_depth], tf.float64),) * 2
        for _ in range(config.renderer_steps):
            inputs = [self.viewpoint(viewpoint), h, z]
            if config.canvas_feedback:
                fine = relu(self.conv("decoder.read_fine", canvas, 2))
                inputs.append(relu(self.conv("decoder.read_coarse", fine, 2)))
            state = self.lstm("decoder.lstm", inputs, state, ["decoder.from_viewpoint"])
            strokes = relu(
                self.deconv("decoder.enlarge", relu(self.conv("decoder.refine", state[0])))
            )
            canvas += self.deconv("decoder.paint", strokes)
        return config.background + self.picture(canvas)

    def draw(self, h, context, evidence, action, noise, use_posterior):
        """Returns z, KL(q || p) and log p(z) - log q(z)."""
        prior, posterior = "latent.prior", "latent.posterior"
        p, q = self.start(f"{prior}.lstm"), self.start(f"{posterior}.lstm")
        noises = tf.split(tf.cast(noise[None], tf.float64), self.config.draw_steps, -1)
        z, zs, kl, log_ratio = tf.zeros_like(noises[0]), [], 0.0, 0.0
        for epsilon in noises:
            q_inputs = [h, evidence, action, z, p[0]]
            q = self.lstm(f"{posterior}.lstm", q_inputs, q, [f"{posterior}.from_h"])
            p = self.lstm(f"{prior}.lstm", [h, context, action, z], p, [f"{prior}.from_h"])
            p_mean, p_log = tf.split(self.conv(f"{prior}.head", p[0]), 2, -1)
            q_mean, q_log = tf.split(self.conv(f"{posterior}.head", q[0]), 2, -1)
            if self.config.posterior_offset:
                q_mean, q_log = q_mean + p_mean, q_log + p_log
            if use_posterior:
                z = q_mean + tf.exp(q_log / 2) * epsilon
                spread = (tf.exp(q_log) + (q_mean - p_mean) ** 2) / tf.exp(p_log)
                kl += tf.reduce_sum(p_log - q_log + spread - 1) / 2
                log_ratio += log_normal(z, p_mean, p_log) - log_normal(z, q_mean, q_log)
            else:
                z = p_mean + tf.exp(p_log / 2) * epsilon
            zs.append(z)
        return tf.concat(zs, -1), kl, log_ratio

    def run(self, episode, row, noise, use_posterior):
        """One pass over one episode: per step, a dict of its terms and its targets' means."""
        contexts, targets = real_views(episode.context, row), real_views(episode.target, row)
        actions = [self.spread(action) for action in episode.action[row]]
        state, evidence = self.start("evidence.lstm"), {}
        for t in reversed(range(len(actions))):
            state = self.lstm(
                "evidence.lstm", [self.code(contexts[t] + targets[t]), actions[t]], state
            )
            evidence[t] = state[0]

        state, z, steps = self.start("dynamics.lstm"), self.w["latent.start_z"], []
        log_variance = tf.constant(math.log(self.config.pixel_variance), tf.float64)
        for t, action in enumerate(actions):
            context = self.code(contexts[t])
            state = self.lstm("dynamics.lstm", [context, action, z], state)
            z, kl, log_ratio = self.draw(
                state[0], context, evidence[t], action, noise[t], use_posterior[t]
            )
            means = [self.render(state[0], z, x) for x, _ in targets[t]]
            scored = zip(targets[t], means, strict=True) if use_posterior[t] else []
            likelihood = sum(log_normal(y, mean, log_variance) for (_, y), mean in scored)
            steps.append(
                {"kl": kl, "log_ratio": log_ratio, "likelihood": likelihood, "means": means}
            )
        return steps


def real_views(sets, row):
    return [
        [(sets.x[row, t, i], tf.cast(sets.y[row, t, i], tf.float64) / 255) for i in range(count)]
        for t, count in enumerate(sets.count[row].numpy())
    ]


def log_normal(value, mean, log_variance):
    squares = (value - mean) ** 2 / tf.exp(log_variance)
    return -tf.reduce_sum(squares + log_variance + math.log(2 * math.pi)) / 2
