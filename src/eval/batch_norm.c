// The three batch normalisation ops, one feature at a time.
#include <math.h>

#include "eval/evaluator.h"

typedef struct {
  int64_t index, start;
  rp_dims members; // Offsets from `start` of the feature's elements.
  long double scale, mean, variance;
} feature;

static long double real_at(rp_tensor x, int64_t index) {
  return creall(rp_tensor_number(x, index));
}

static long double member(rp_tensor x, const feature *f, size_t i) {
  return real_at(x, f->start + f->members.at[i]);
}

static void measure(const rp_eval_step *step, feature *f) {
  long double sum = 0, squares = 0, count = (long double)f->members.count;
  for (size_t i = 0; i < f->members.count; i++) sum += member(step->in[0], f, i);
  f->mean = sum / count;
  for (size_t i = 0; i < f->members.count; i++) {
    long double centred = member(step->in[0], f, i) - f->mean;
    squares += centred * centred;
  }
  f->variance = squares / count;
  rp_tensor_set_number(step->out[1], f->index, f->mean);
  rp_tensor_set_number(step->out[2], f->index, f->variance);
}

static long double normalised(const rp_eval_step *step, const feature *f, size_t i) {
  return (member(step->in[0], f, i) - f->mean) /
         sqrtl(f->variance + step->attrs->batch_norm.epsilon);
}

static void differentiate(const rp_eval_step *step, const feature *f) {
  rp_tensor gradient = step->in[4];
  long double by_offset = 0, by_scale = 0, count = (long double)f->members.count;
  for (size_t i = 0; i < f->members.count; i++) {
    by_offset += member(gradient, f, i);
    by_scale += member(gradient, f, i) * normalised(step, f, i);
  }
  long double factor = f->scale / sqrtl(f->variance + step->attrs->batch_norm.epsilon);
  for (size_t i = 0; i < f->members.count; i++) {
    long double shared = (by_offset + by_scale * normalised(step, f, i)) / count;
    rp_tensor_set_number(step->out[0], f->start + f->members.at[i],
                         factor * (member(gradient, f, i) - shared));
  }
  rp_tensor_set_number(step->out[1], f->index, by_scale);
  rp_tensor_set_number(step->out[2], f->index, by_offset);
}

void rp_eval_batch_norm(const rp_eval_step *step) {
  rp_op op = step->node->op;
  rp_lines lines = rp_lines_of(step->arena, step->in[0], step->attrs->batch_norm.feature_index);
  for (int64_t index = 0; index < lines.length; index++) {
    feature f = {index, index * lines.stride, lines.starts, real_at(step->in[1], index)};
    if (op == RP_OP_BATCH_NORM_TRAINING) {
      measure(step, &f);
    } else {
      const rp_tensor *moments = step->in + (op == RP_OP_BATCH_NORM_GRAD ? 2 : 3);
      f.mean = real_at(moments[0], index);
      f.variance = real_at(moments[1], index);
    }
    if (op == RP_OP_BATCH_NORM_GRAD) {
      differentiate(step, &f);
      continue;
    }
    for (size_t i = 0; i < f.members.count; i++)
      rp_tensor_set_number(step->out[0], f.start + f.members.at[i],
                           f.scale * normalised(step, &f, i) + real_at(step->in[2], index));
  }
}
