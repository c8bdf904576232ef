"""Words that tool authors and their users put for one another. Each line is one meaning."""

import functools
import re

from requisite_hub.knowledge.words import term_ids, terms

_MEANINGS = """
create make new add generate 创建 新建 生成
delete remove erase drop forget discard 删除
update edit modify change alter patch 修改 更新 编辑
get fetch retrieve obtain download 获取 下载
read open view show display 读取 查看
list enumerate browse 列表 列出
search find lookup query locate 搜索 查询 查找
write save store persist 保存 写入
send post publish 发送 发布
run execute launch start 运行 执行
stop cancel kill abort terminate 停止 取消
move rename relocate 移动
copy duplicate clone 复制
convert transform translate 转换
compare diff difference 比较
calculate compute math arithmetic 计算
check verify validate 检查
analyze analysis analyse 分析
summary summarize overview 摘要 总结
directory folder dir 目录 文件夹
file document doc 文件 文档
repository repo 仓库
database db sql 数据库
row record entry
image picture photo screenshot 图片 图像
chart graph plot diagram 图表
video movie film 视频 电影
audio sound music 音频 音乐
web website webpage url internet online 网页
email mail inbox 邮件
message chat 消息
issue ticket bug
task todo 任务
event meeting appointment calendar 日程
user person people member account 用户
info information detail metadata 信息 详情
config configuration setting preference 配置 设置
log history 历史 日志
status state 状态
relation relationship link connection 关系
multiple several many batch bulk 批量
current now today 当前
latest recent newest 最新
trending popular hot 热门 热榜
time clock hour date 时间 日期
location place address 地点 地址
route direction navigation 路线
weather forecast temperature 天气
price cost quote 价格
stock share ticker 股票
news headline 新闻
paper article 论文 文章
memory remember recall memorize 记忆 记住
"""
_SHAPES = {
    "url": re.compile(r"https?://|\bwww\."),
    "email": re.compile(r"\w@[\w-]+\.\w"),
    "file": re.compile(r"(?<![\w@./:-])[\w*~./-]*[\w*]\.(?!com\b|org\b|net\b)[a-z][a-z0-9]{1,3}\b(?![@/]|\.\w)"),
    "path directory": re.compile(r"(?<!\S)[~.]{0,2}/\w"),
    "time": re.compile(r"\b\d\d?(?::\d\d| ?[ap]m\b)"),
    "date": re.compile(r"\b\d{4}-\d\d-\d\d"),
}
"""A request gives a value, such as notes.txt, where a tool names its kind."""


@functools.cache
def _others() -> dict[bytes, bytes]:
    others: dict[bytes, bytes] = {}
    for line in _MEANINGS.strip().splitlines():
        words = [term_ids(word)[-8:] for word in line.split()]  # The last term of a Chinese word is its last pair.
        for word in words:
            others[word] = others.get(word, b"") + b"".join(other for other in words if other != word)
    return others


@functools.cache
def first_words() -> dict[str, str]:
    """Return, for each word's term, the first word of its line."""
    lines = [line.split() for line in _MEANINGS.strip().splitlines()]
    return {terms(word)[-1]: words[0] for words in lines for word in words}


def synonyms(query: str) -> bytes:
    """The terms that a query lacks, and that mean the same as its own or name the kinds of its values."""
    asked = _split(term_ids(query))
    kinds = term_ids(" ".join(kind for kind, shape in _SHAPES.items() if shape.search(query)))
    return b"".join(_split(kinds + b"".join(_others().get(term, b"") for term in asked)) - asked)


def _split(ids: bytes) -> set[bytes]:
    return {ids[start : start + 8] for start in range(0, len(ids), 8)}
